#!/usr/bin/env bash
# The dual capsule Transformer against the plain one, on WMT14 English-German.
# Usage: [SIZE=full|tiny|smoke] capsule_wmt14_en_de.sh OUT [TEXT]
# TEXT holds train, valid and test files, such as train.en or train.en.gz, and replaces the download.
# Run it again to resume. docs/recipes.md has the other settings.
source "$(dirname "$0")/steps.sh"

src=en tgt=de full_merges=32000
wmt14_en_de_parts

begin "$@"
capsule_recipe dual_transformer_wmt_en_de dual_capsule_transformer_wmt_en_de --tokenize moses
