#!/usr/bin/env bash
# The dual capsule Transformer against the plain one, on NIST Chinese-English. Bring your licensed copy.
# Usage: [SIZE=full|tiny|smoke] capsule_nist_zh_en.sh OUT TEXT
# TEXT holds train, valid and test files, such as train.zh or train.zh.gz. More references are test.en.1 and so on.
# Run it again to resume. docs/recipes.md has the other settings.
source "$(dirname "$0")/steps.sh"

src=zh tgt=en

begin "$@"
capsule_recipe dual_transformer_nist_zh_en dual_capsule_transformer_nist_zh_en --lowercase
