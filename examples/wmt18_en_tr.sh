#!/usr/bin/env bash
# LadderNMT on WMT18 English-Turkish: Table 1.
# Usage: [SIZE=full|tiny|smoke] wmt18_en_tr.sh OUT [TEXT]
# TEXT holds train, valid and test files, such as train.en or train.en.gz, and replaces the download.
# Run it again to resume. docs/recipes.md has the other settings.
source "$(dirname "$0")/steps.sh"

src=en tgt=tr full_merges=10000
site=https://data.statmt.org
part train https://object.pouta.csc.fi/OPUS-SETIMES/v2/moses/en-tr.txt.zip SETIMES.en-tr.{en,tr}
part valid $site/wmt16/translation-task/dev.tgz dev/newsdev2016-entr-{src.en,ref.tr}.sgm
part test $site/wmt18/translation-task/test.tgz test/newstest2018-entr-{src.en,ref.tr}.sgm

begin "$@"
ladder_recipe dual_transformer_wmt_en_tr ladder_lanmt_wmt_en_tr
