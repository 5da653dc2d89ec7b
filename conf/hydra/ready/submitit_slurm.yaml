# Applied by hydra/launcher=submitit_slurm. Add hydra.launcher.partition=NAME.
name: rlnlp
nodes: ${trainer.num_nodes}
tasks_per_node: 1  # it starts one process per device itself
gpus_per_node: ${rlnlp.gpus:${trainer.accelerator},${trainer.devices}}  # none with trainer.accelerator=cpu
cpus_per_task: ${rlnlp.cpus:${trainer.threads},${trainer.devices}}  # for each device, its threads or else 4
mem_gb: 32
timeout_min: 240
max_num_timeout: 20  # how often a job that runs out of time is requeued
