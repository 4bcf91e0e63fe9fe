#!/usr/bin/env bash
# LadderNMT on WMT18 English-Finnish: the ladder of Table 1, or with STUDENT=all every row.
# Usage: [SIZE=full|tiny|smoke] [STUDENT=all] wmt18_en_fi.sh OUT [TEXT]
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

paper_row 1 dual_transformer_wmt_en_fi 14.1 20.0 Transformer
paper_row 1 vnmt_nat_lanmt_wmt_en_fi 11.6 17.7 LaNMT
paper_row 1 ladder_lanmt_wmt_en_fi 12.3 17.7 w/ LadderNMT
paper_row 1 ladder_lanmt_wmt_en_fi_plus_layers 12.4 17.9 + Layers

begin "$@"
ladder_recipe dual_transformer_wmt_en_fi ladder_lanmt_wmt_en_fi
