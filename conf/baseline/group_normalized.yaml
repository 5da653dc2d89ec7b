name: group_normalized
