#!/usr/bin/env bash
# LadderNMT on WMT14 English-German: Table 2, or Table 1 with STUDENT=ladder_lanmt_wmt_en_de.
# Usage: [SIZE=full|tiny|smoke] wmt14_en_de.sh OUT [TEXT]
# TEXT holds train, valid and test files, such as train.en or train.en.gz, and replaces the download.
# Run it again to resume. docs/recipes.md has the other settings.
source "$(dirname "$0")/steps.sh"

src=en tgt=de full_merges=32000
wmt14_en_de_parts

begin "$@"
ladder_recipe dual_transformer_wmt_en_de ladder_fullynat_wmt_en_de
