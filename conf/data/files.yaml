name: files
size: paper
train: null
validation: null  # if null, split off the training file by document
test: null
validation_share: 0.1
