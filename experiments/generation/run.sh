#!/bin/sh
# The runs of one table: run.sh imdb|commongen|chat FOLDER [OVERRIDE...]. RUNS="start rl" picks some of them.
set -e
study=$1 folder=$2/$1
shift 2
here=$(dirname "$0")
rewards=$here/../../examples/chat_rewards.py

case $study in
imdb) shared="data=imdb data.max_held_out=192" more=low_kl ;;
commongen) shared="data=commongen data.max_held_out=250 model.validation_prompts=8" more="supervised mixed mixed_shuffled" ;;
chat) shared="data=files data.max_held_out=64 model.validation_prompts=4 model.max_new_tokens=24 model.lora.rank=16
              model.pretrained=HuggingFaceTB/SmolLM2-135M-Instruct trainer.batch_size=4
              reward.functions=[$rewards:uses_words,$rewards:one_sentence]" more="" ;;
*) echo "There is no study called $study." >&2 && exit 2 ;;
esac
after_start="init_from=$folder/start stages.warm_start.steps=0"

set -f  # the brackets above are Hydra's
for run in ${RUNS:-start rl shuffled $more}; do
    case $study/$run in
    commongen/start) own="trainer.batch_size=32 stages.warm_start.steps=120 stages.main.steps=0" ;;
    commongen/supervised) own="$after_start trainer.batch_size=32 objective=supervised stages.main.steps=60" ;;
    commongen/mixed*) own="$after_start trainer.batch_size=8 stages.main.steps=30 objective=mixed objective.rl_weight=0.9" ;;
    commongen/*) own="$after_start trainer.batch_size=8 stages.main.steps=30 stages.main.learning_rate=3e-4" ;;
    imdb/low_kl) own="trainer.batch_size=8 stages.main.steps=80 objective.kl=0.007" ;;
    */start) own="stages.main.steps=0" ;;
    chat/*) own="stages.main.steps=30 stages.main.learning_rate=7e-4" ;;
    *) own="" ;;
    esac
    [ "${run%shuffled}" = "$run" ] || own="$own reward.shuffle_within_group=true"
    python "$here/../../run.py" task=generation $shared $own log_every=10 "$@" "hydra.run.dir=$folder/$run"
done
