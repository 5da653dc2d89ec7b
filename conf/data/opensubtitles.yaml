# English OpenSubtitles from OPUS (Lison and Tiedemann 2016), made from https://www.opensubtitles.org.
name: opensubtitles
size: paper
url: https://object.pouta.csc.fi/OPUS-OpenSubtitles/v2018/mono/en.txt.gz
max_lines: 2000000  # only this many are downloaded, or read from a local text file
train: null  # a local copy, in place of the download
validation: null  # if null, held out by film, or by long blocks of lines where the file marks no films
test: null
validation_share: 0.02
test_share: 0.02
