#!/usr/bin/env bash
# LadderNMT on WMT14 English-German: the ladder of Table 2, or with STUDENT=all every row of Tables 1 and 2.
# Usage: [SIZE=full|tiny|smoke] [STUDENT=all] wmt14_en_de.sh OUT [TEXT]
# TEXT holds train, valid and test files, such as train.en or train.en.gz, and replaces the download.
# Run it again to resume. docs/recipes.md has the other settings.
source "$(dirname "$0")/steps.sh"

src=en tgt=de full_merges=32000
wmt14_en_de_parts

paper_row 1 dual_transformer_wmt_en_de 26.5 32.0 Transformer
paper_row 1 vnmt_nat_lanmt_wmt_en_de 23.8 30.2 LaNMT
paper_row 1 ladder_lanmt_wmt_en_de 24.9 30.4 w/ LadderNMT
paper_row 1 ladder_lanmt_wmt_en_de_plus_layers 25.5 31.2 + Layers
paper_row 2 dual_transformer_wmt_en_de 27.6 33.6 Transformer
paper_row 2 vnmt_nat_fullynat_wmt_en_de 26.2 30.4 FullyNAT
paper_row 2 ladder_fullynat_wmt_en_de 26.9 31.5 w/ LadderNMT

begin "$@"
ladder_recipe dual_transformer_wmt_en_de ladder_fullynat_wmt_en_de
