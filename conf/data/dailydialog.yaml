# DailyDialog (Li et al. 2017, CC BY-NC-SA 4.0: not for commercial use), as ParlAI packs it.
name: dailydialog
size: paper
train: null  # a local copy of the archive or of the training split, in place of the download
validation: null
test: null
validation_share: 0.1  # only if a local training split comes without a validation split
downloads:
  archive:
    file: dailydialog.tar.gz
    mirrors:
      - url: https://dl.fbaipublicfiles.com/parlai/dailydialog/dailydialog.tar.gz
        sha256: c3adb09bd715b9fa5cd1ac41613b7de61eb5afbe477826a6146abefef573e6bb
