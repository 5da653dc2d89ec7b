#!/bin/sh
# The RL runs of one table: run.sh FOLDER EXPERIMENT [OVERRIDE...]. FOLDER/supervised must hold the supervised stages.
set -e
folder=$1 experiment=$2
shift 2
shared="experiment=$experiment init_from=$folder/supervised stages.forward.epochs=0 stages.backward.epochs=0 model.side_by_side=false"

for run in ${RUNS:-default paper control no_ease no_flow no_coherence more_flow}; do
    case $run in
    default) own= ;;
    paper) own="model.forward_weight=1 model.discount=1 objective.kl=0" ;;
    control) own="objective=supervised stages.mutual_information.batch_size=128 stages.simulation.batch_size=128
                  stages.simulation.learning_rate=3e-4" ;;
    no_ease) own="reward=dialogue reward.weights.ease_of_answering=0" ;;
    no_flow) own="reward=dialogue reward.weights.information_flow=0" ;;
    no_coherence) own="reward=dialogue reward.weights.semantic_coherence=0 stages.mutual_information.steps=0" ;;
    more_flow) own="reward=dialogue reward.weights.information_flow=6 model.least_cosine=0.7 model.forward_weight=0.4
                    stages.simulation.steps=400" ;;
    esac
    rlnlp $shared $own "$@" "hydra.run.dir=$folder/$run"
done
