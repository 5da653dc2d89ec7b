# Applied by hydra/launcher=submitit_local, which starts every job at once on this machine: a rehearsal for Slurm.
name: rlnlp
timeout_min: 240
