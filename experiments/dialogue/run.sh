#!/bin/sh
# The runs of one table: run.sh pretrained|lstm FOLDER [OVERRIDE...]. RUNS="supervised default" picks some of them.
set -e
study=$1 folder=$2/$1
shift 2

# converse.py scores these runs, so each scores only a few conversations itself.
case $study in
pretrained)
    shared="experiment=dialogue_pretrained_cpu data.max_held_out=4 model.openings=4 model.judge=null"
    runs="supervised rl control paper_rewards" rl_lengths=""
    ;;
lstm)
    shared="experiment=dialogue_cpu data=dailydialog data.max_held_out=100 model.openings=100 model.side_by_side=false trainer.validate_every=1"
    runs="supervised default forward_term weak_kl weak_kl_word_counts weak_kl_paper_rewards
          paper_rewards discount_1 least_cosine temperature_1 supervised_no_gate no_gate"
    rl_lengths="stages.mutual_information.steps=20 stages.simulation.steps=80 stages.simulation.batch_size=8"
    ;;
*) echo "There is no study called $study." >&2 && exit 2 ;;
esac
no_rl="stages.mutual_information.steps=0 stages.simulation.steps=0"
weight="reward=dialogue reward.weights"
weak_kl="model.forward_weight=0.3 objective.kl=0.01"

for run in ${RUNS:-$runs}; do
    start=supervised
    case $run in
    supervised | default) own="" ;;
    control) own="objective=supervised stages.simulation.batch_size=8 stages.simulation.learning_rate=3e-4" ;;
    rl) own="objective.kl=0.01" ;;
    paper_rewards) own="$weight.no_repeat=0" ;;
    forward_term) own="model.forward_weight=0.3" ;;
    weak_kl) own=$weak_kl ;;
    weak_kl_paper_rewards) own="$weak_kl $weight.no_repeat=0" ;;
    weak_kl_word_counts) own="$weak_kl $weight.no_repeat=0 +reward.weights.novelty=1.25 +reward.weights.no_stutter=1" ;;
    discount_1) own="model.discount=1" ;;
    least_cosine) own="model.least_cosine=0.001" ;;
    temperature_1) own="model.rollout_temperature=1" ;;
    supervised_no_gate | no_gate) own="model.copy_gate=false" start=supervised_no_gate ;;
    *) echo "There is no run called $run." >&2 && exit 2 ;;
    esac
    stages="init_from=$folder/$start stages.forward.epochs=0 stages.backward.epochs=0 $rl_lengths"
    [ "$run" != "$start" ] || stages=$no_rl
    python "$(dirname "$0")/../../run.py" $shared $stages $own log_every=5 "$@" "hydra.run.dir=$folder/$run"
done
