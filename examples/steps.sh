# shellcheck shell=bash
# What the recipes share. Source it; docs/recipes.md has the settings.
set -euo pipefail

examples=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# Use the checkout's own environment if none is active.
PATH=$PATH:$examples/../.venv/bin

# A recipe overrules these. The user's flags overrule a model's defaults.
src='' tgt='' size=full full_merges='' parts=() lenpen=''
TEACHER_DEFAULTS='' STUDENT_DEFAULTS='' BASELINE_DEFAULTS='' CAPSULE_DEFAULTS=''

source "$examples/steps/ladder.sh"   # The first paper's pipeline: start reading here.
source "$examples/steps/capsule.sh"  # The second paper's pipeline.
source "$examples/steps/commands.sh" # The commands that several recipes run.
source "$examples/steps/paper.sh"    # Scoring as the papers do.
source "$examples/steps/stages.sh"   # Skipping what is finished.
source "$examples/steps/settings.sh" # Reading the arguments and variables.
source "$examples/steps/text.sh"     # Downloading and sampling the corpus.
