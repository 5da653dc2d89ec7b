# CNN/DailyMail (Hermann et al. 2015), not anonymised (See et al. 2017). The articles are their publishers' copyright.
name: cnn_dailymail
size: paper
source: cnn  # or dailymail, or both
train: null  # a local file or folder of stories, in place of this split's download
validation: null
test: null
# Only the raw archives tell the two sources apart. The lists of addresses define the splits.
downloads:
  cnn:
    file: cnn_stories.tgz
    mirrors:
      - url: https://huggingface.co/datasets/abisee/cnn_dailymail/resolve/11343c3752184397d56efc19a8a7cceb68089318/data/cnn_stories.tgz
        sha256: e8fbc0027e54e0a916abd9c969eb35f708ed1467d7ef4e3b17a56739d65cb200
  dailymail:
    file: dailymail_stories.tgz
    mirrors:
      - url: https://huggingface.co/datasets/abisee/cnn_dailymail/resolve/11343c3752184397d56efc19a8a7cceb68089318/data/dailymail_stories.tgz
        sha256: ad69010002210b7c406718248ee66e65868b9f6820f163aa966369878d14147e
  train_urls:
    file: all_train.txt
    mirrors:
      - url: https://raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists/all_train.txt
        sha256: a5cee49f3a6c862c26ce29308236d2a99625ab6c86a43be22d5206b2790d8029
  validation_urls:
    file: all_val.txt
    mirrors:
      - url: https://raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists/all_val.txt
        sha256: 81887e982b045083409c6ee838aede8ff4b97291605bcfb21bffc456a16991db
  test_urls:
    file: all_test.txt
    mirrors:
      - url: https://raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists/all_test.txt
        sha256: c4f5efb5ec2126430a5c156efbd13d0e9c4cb490169e552c38b4a51981a009bd
