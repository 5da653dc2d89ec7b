# SQuAD 1.1 (Rajpurkar et al. 2016, CC BY-SA 4.0). Its test set is hidden, so scores are on the development set.
name: squad
size: paper
train: null  # a local copy, in place of the download
validation: null
test: null
downloads:
  train:
    file: train-v1.1.json
    mirrors:
      - url: https://rajpurkar.github.io/SQuAD-explorer/dataset/train-v1.1.json
        sha256: 3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955
  validation:
    file: dev-v1.1.json
    mirrors:
      - url: https://rajpurkar.github.io/SQuAD-explorer/dataset/dev-v1.1.json
        sha256: 95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9
