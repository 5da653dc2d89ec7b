#!/bin/sh
# Five ways to go on from one warm start per seed. Usage: compare.sh TRAIN DEV FOLDER [OVERRIDE...]
set -eu
train=$(realpath "$1") dev=$(realpath "$2") out=$(realpath -m "$3")
shift 3
python "$(dirname "$0")/hold_out.py" "$train" "$out"
data="data=files data.train=$out/fit.json data.validation=$out/held_out.json $*"
go_on="task=dcnplus $data init_from=warm stages.main.steps=200 trainer.batch_size=32 trainer.keep=last"

# Each seed has a folder, so that `init_from` reads the same in all of them and the report pairs their runs.
for seed in 0 1 2; do
    mkdir -p "$out/$seed" && cd "$out/$seed"
    rlnlp experiment=squad_best_rl $data objective=supervised stages.warm_start.epochs=0 \
        stages.main.steps=null stages.main.epochs=1 stages.main.learning_rate=0.003 seed=$seed hydra.run.dir=warm
done

# Two trials for each method, scored on the held-out articles. The final runs have the winners on SQuAD written in,
# and do not read these scores.
cd "$out/0"
rlnlp -m $go_on objective=supervised stages.main.learning_rate=0.0005,0.001 hydra.sweep.dir=tuning/supervised
go_on="$go_on stages.main.learning_rate=0.0005"
trials="$go_on objective=mixed objective.rl_weight=0.5,0.9"
rlnlp -m $trials baseline=self_critical,dynamic_critical,leave_one_out estimator.samples=4 hydra.sweep.dir=tuning/sampled
rlnlp -m $trials estimator=exact hydra.sweep.dir=tuning/exact

for seed in 0 1 2; do
    cd "$out/$seed"
    final="$go_on data.test=$dev seed=$seed"
    rlnlp $final objective=supervised hydra.run.dir=final/supervised
    rlnlp $final objective.rl_weight=0.5 estimator=exact hydra.run.dir=final/exact
    for baseline in self_critical dynamic_critical leave_one_out; do
        rlnlp $final objective.rl_weight=0.5 baseline=$baseline estimator.samples=4 hydra.run.dir=final/$baseline
    done
done
rlnlp report "$out"/?/final/* --reference objective=supervised --output "$out"
