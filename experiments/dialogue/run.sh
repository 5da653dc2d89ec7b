#!/bin/sh
# The runs of one table: run.sh pretrained|lstm FOLDER [OVERRIDE...]. RUNS="supervised default" picks some of them.
set -e
study=$1 folder=$2/$1
shift 2

# converse.py scores these runs, so each scores only a few conversations itself.
case $study in
pretrained)
    shared="experiment=dialogue_pretrained_cpu data.max_held_out=4 model.openings=4 model.judge=null"
    runs="supervised default control paper_rewards" rl_lengths=""
    ;;
lstm)
    shared="experiment=dialogue_cpu data=dailydialog data.max_held_out=100 model.openings=100 model.side_by_side=false trainer.validate_every=1"
    runs="supervised default word_counts paper_rewards discount_1 forward_weight_1 least_cosine temperature_1 no_kl
          supervised_no_gate no_gate"
    rl_lengths="stages.mutual_information.steps=20 stages.simulation.steps=80 stages.simulation.batch_size=8"
    ;;
*) echo "There is no study called $study." >&2 && exit 2 ;;
esac
no_rl="stages.mutual_information.steps=0 stages.simulation.steps=0"
weight="reward=dialogue reward.weights"

for run in ${RUNS:-$runs}; do
    start=supervised
    case $run in
    supervised | default) own="" ;;
    control) own="objective=supervised stages.simulation.batch_size=8 stages.simulation.learning_rate=3e-4" ;;
    paper_rewards) own="$weight.no_repeat=0" ;;
    word_counts) own="$weight.no_repeat=0 +reward.weights.novelty=1.25 +reward.weights.no_stutter=1" ;;
    discount_1) own="model.discount=1" ;;
    forward_weight_1) own="model.forward_weight=1" ;;
    least_cosine) own="model.least_cosine=0.001" ;;
    temperature_1) own="model.rollout_temperature=1" ;;
    no_kl) own="objective.kl=0" ;;
    supervised_no_gate | no_gate) own="model.copy_gate=false" start=supervised_no_gate ;;
    *) echo "There is no run called $run." >&2 && exit 2 ;;
    esac
    stages="init_from=$folder/$start stages.forward.epochs=0 stages.backward.epochs=0 $rl_lengths"
    [ "$run" != "$start" ] || stages=$no_rl
    python "$(dirname "$0")/../../run.py" $shared $stages $own log_every=5 "$@" "hydra.run.dir=$folder/$run"
done
