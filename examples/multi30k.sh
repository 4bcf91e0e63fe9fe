#!/usr/bin/env bash
# Multi30k English-German on a CPU: a teacher, distillation both ways, and a one-pass student.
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
  STUDENT_MINUTES=${STUDENT_MINUTES-6} LENPENS=${LENPENS-1 1.5 2}
  [ -n "${TEACHER_MINUTES-}" ] || TEACHER_FLAGS="--max-update 4000 ${TEACHER_FLAGS-}"
  TEACHER_FLAGS="--dropout 0.1 --weight-decay 0.1 ${TEACHER_FLAGS-}"
fi
ladder_recipe dual_transformer ladder_fullynat
