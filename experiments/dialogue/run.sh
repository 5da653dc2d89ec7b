#!/bin/sh
# The RL runs of one table: run.sh FOLDER EXPERIMENT [OVERRIDE...]. FOLDER/supervised must hold the supervised stages.
set -e
folder=$1 experiment=$2
shift 2
shared="experiment=$experiment init_from=$folder/supervised stages.forward.epochs=0 stages.backward.epochs=0 model.side_by_side=false"
weight="reward=dialogue reward.weights"

for run in ${RUNS:-default control paper more_novelty no_novelty no_ease no_flow no_coherence}; do
    case $run in
    default) own="model.side_by_side=true" ;;
    control) own="objective=supervised stages.mutual_information.batch_size=128 stages.simulation.batch_size=128
                  stages.simulation.learning_rate=3e-4" ;;
    paper) own="$weight.novelty=0 reward.weights.no_stutter=0 model.forward_weight=1 model.discount=1
                model.rollout_temperature=1 model.least_cosine=0.001 objective.kl=0" ;;
    more_novelty) own="$weight.novelty=1.5" ;;
    no_novelty) own="$weight.novelty=0" ;;
    no_ease) own="$weight.ease_of_answering=0" ;;
    no_flow) own="$weight.information_flow=0" ;;
    no_coherence) own="$weight.semantic_coherence=0 stages.mutual_information.steps=0" ;;
    *) echo "There is no run called $run." >&2 && exit 2 ;;
    esac
    rlnlp $shared $own "$@" "hydra.run.dir=$folder/$run"
done
