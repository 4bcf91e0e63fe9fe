#!/usr/bin/env bash
# Multi30k English-German on a CPU: a teacher, distillation both ways, a one-pass student, and its rival.
# Usage: [SIZE=tiny|full|smoke] multi30k.sh OUT [TEXT]
# TEXT holds train, valid and test files, such as train.en or train.en.gz, and replaces the download.
# Run it again to resume. docs/recipes.md has the other settings.
source "$(dirname "$0")/steps.sh"

src=en tgt=de size=tiny
site=https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/
part train $site train.{en,de}.gz
part valid $site val.{en,de}.gz
part test $site test_2016_flickr.{en,de}.gz

begin "$@"
if [ "$size" = tiny ]; then
  # research/trials.md has the trials behind these. A limit in minutes takes the place of the one in updates.
  LENPENS=${LENPENS-1 1.5 2}
  TEACHER_DEFAULTS="--dropout 0.15 --weight-decay 0.1" STUDENT_DEFAULTS="--dropout 0.05"
  RIVAL_DEFAULTS="--dropout 0.05 --weight-decay 0.1"
  [ -n "${TEACHER_MINUTES-}" ] || TEACHER_DEFAULTS+=" --max-update 7000"
  [ -n "${STUDENT_MINUTES-}" ] || STUDENT_DEFAULTS+=" --max-update 4000"
  [ -n "${STUDENT-}" ] || STUDENT_DEFAULTS+=" --latent-dim 0"
fi
[ -n "${STUDENT-}" ] || RIVAL=${RIVAL-$(sized dual_transformer_fast)}
ladder_recipe dual_transformer ladder_fullynat
