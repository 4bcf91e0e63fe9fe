#!/usr/bin/env bash
# LadderNMT on WMT18 English-Finnish: Table 1.
# Usage: [SIZE=full|tiny|smoke] wmt18_en_fi.sh OUT [TEXT]
# TEXT holds train, valid and test files, such as train.en or train.en.gz, and replaces the download.
# Run it again to resume. docs/recipes.md has the other settings.
source "$(dirname "$0")/steps.sh"

src=en tgt='fi' full_merges=10000
site=https://data.statmt.org
crawl=paracrawl-release1.en-fi.zipporah0-dedup-clean
part train $site/wmt18/translation-task/training-parallel-ep-v8.tgz training/europarl-v8.fi-en.{en,fi}
part train $site/wmt18/translation-task/rapid2016.tgz rapid2016.en-fi.{en,fi}
part train https://s3.amazonaws.com/web-language-models/paracrawl/release1/$crawl.tgz $crawl.{en,fi}
part valid $site/wmt16/translation-task/test.tgz test/newstest2016-enfi-{src.en,ref.fi}.sgm
part test $site/wmt18/translation-task/test.tgz test/newstest2018-enfi-{src.en,ref.fi}.sgm

begin "$@"
ladder_recipe dual_transformer_wmt_en_fi ladder_lanmt_wmt_en_fi
