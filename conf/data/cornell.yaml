# Cornell Movie-Dialogs (Danescu-Niculescu-Mizil and Lee 2011, no stated licence). It has no official split.
name: cornell
size: paper
train: null  # a local copy (the zip, its folder, or JSON lines with a movie field), in place of the download
validation: null  # if null, held out by film
test: null
validation_share: 0.05
test_share: 0.05
downloads:
  archive:
    file: cornell_movie_dialogs_corpus.zip
    mirrors:
      - url: https://www.cs.cornell.edu/~cristian/data/cornell_movie_dialogs_corpus.zip
        sha256: 3bde8a571f615201bc2d2453e22878090719638592f774720eddec739de8c900
