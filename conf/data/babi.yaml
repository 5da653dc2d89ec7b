# bAbI 1.2 (Weston et al. 2015, CC BY 3.0).
name: babi
size: paper
tasks: 1  # a number, a list such as [1,2] to train on jointly, or all
variant: 10k  # or 1k: training questions per task
path: null  # a local archive or its unpacked folder, in place of the download
validation_share: 0.1
downloads:
  archive:
    file: babi.tar.gz
    mirrors:
      - url: https://dl.fbaipublicfiles.com/parlai/babi/babi.tar.gz
        sha256: f7f0bee187efca0d81c3daac1b162cda4eb7f9505dee5ad6846eabbed3dbf92e
      - url: https://s3.amazonaws.com/text-datasets/babi_tasks_1-20_v1-2.tar.gz
        sha256: 84f5296ab9a1ad0dc9464e08c491d65cd08830fca3acae9ab86f75e0fb81573c
