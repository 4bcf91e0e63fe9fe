#!/usr/bin/env bash
# LadderNMT on WMT18 English-Turkish: the ladder of Table 1, or with STUDENT=all every row.
# Usage: [SIZE=full|tiny|smoke] [STUDENT=all] wmt18_en_tr.sh OUT [TEXT]
# TEXT holds train, valid and test files, such as train.en or train.en.gz, and replaces the download.
# Run it again to resume. docs/recipes.md has the other settings.
source "$(dirname "$0")/steps.sh"

src=en tgt=tr full_merges=10000
site=https://data.statmt.org
part train https://object.pouta.csc.fi/OPUS-SETIMES/v2/moses/en-tr.txt.zip SETIMES.en-tr.{en,tr}
part valid $site/wmt16/translation-task/dev.tgz dev/newsdev2016-entr-{src.en,ref.tr}.sgm
part test $site/wmt18/translation-task/test.tgz test/newstest2018-entr-{src.en,ref.tr}.sgm

paper_row 1 dual_transformer_wmt_en_tr 16.0 19.5 Transformer
paper_row 1 vnmt_nat_lanmt_wmt_en_tr 12.5 16.3 LaNMT
paper_row 1 ladder_lanmt_wmt_en_tr 12.6 16.4 w/ LadderNMT
paper_row 1 ladder_lanmt_wmt_en_tr_plus_layers 12.9 16.9 + Layers

begin "$@"
ladder_recipe dual_transformer_wmt_en_tr ladder_lanmt_wmt_en_tr
