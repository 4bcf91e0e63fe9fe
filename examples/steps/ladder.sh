# shellcheck shell=bash
# LadderNMT: train a teacher, distil both ways, train a parallel student, and export it.
# `stage` skips a finished command, and `with_flags_of` adds the user's flags. Without them, each line runs as it is.

# ladder_recipe TEACHER STUDENT: run the pipeline, given its full-size architectures.
ladder_recipe() {
  local teacher=${TEACHER:-$(sized "$1")} students=${STUDENT:-$(sized "$2")} student table best_lenpen=''
  [ "$students" != all ] || students=$(paper_students)
  [ -n "$students" ] || die "STUDENT=all needs a recipe that has a table in the paper"
  for student in "$teacher" $students ${RIVAL:+"$RIVAL"}; do require_archs "$student"; done
  [[ ${RIVAL:-dual_} = dual_* ]] || die "RIVAL must be an autoregressive architecture, not $RIVAL"
  require_flags TEACHER STUDENT RIVAL
  [[ ${CONTROL:=0} = [01] ]] || die "CONTROL must be 0 or 1, not $CONTROL"

  get_data

  with_flags_of TEACHER stage teacher "$(stamp data)" \
    laddernmt train "$out/data" --arch "$teacher" --out "$out/teacher"
  average teacher
  [ -z "${LENPENS-}" ] || choose_lenpen teacher
  lenpen=$best_lenpen evaluate teacher
  for table in $(for student in $students; do table_of "$student"; done | sort -u); do
    score_as_table "$table" teacher "$teacher" ${best_lenpen:+--lenpen 1}
  done

  stage distilled "$(stamp teacher/checkpoint_average.pt)" \
    laddernmt distill "$out/data" --teacher "$out/teacher/checkpoint_average.pt" --out "$out/distilled" \
    ${beam:+--beam "$beam"} ${best_lenpen:+--lenpen "$best_lenpen"}

  for student in $students; do teach "$student"; done
  report_beside_paper
  finish
}

# teach ARCH: train, score and export a student. It is named after its architecture, so several can share a teacher.
teach() {
  local student=$1 control='' name decoding
  if [ "$CONTROL" = 1 ]; then
    control=$student.raw
    with_flags_of STUDENT stage "$control" "$(stamp data)" \
      laddernmt train "$out/data" --arch "$student" --out "$out/$control"
    average "$control"
    evaluate "$control"
  fi

  with_flags_of STUDENT stage "$student" "$(stamp distilled)" \
    laddernmt train "$out/distilled" --arch "$student" --out "$out/$student"
  average "$student"
  evaluate "$student" ${control:+"$control"}
  choose_paper_decoding "$student"
  for name in $control "$student"; do
    score_as_table "$(table_of "$student")" "$name" "$name" ${decoding[@]+"${decoding[@]}"}
  done

  if exports "$student" && [[ ${STUDENT_FLAGS-} != *--layer-prediction* ]]; then
    export_model "$student" "$student/checkpoint_average.pt"
    evaluate_export "$student.int8"
  fi
  [ -z "${RIVAL-}" ] || teach_rival "$student"
}

# teach_rival STUDENT: train the Transformer RIVAL on the student's data for as many minutes, and score it greedily.
teach_rival() {
  local rival=$1.rival minutes
  minutes=${RIVAL_MINUTES:-$(minutes_of "$1")}
  [ -n "$minutes" ] || die "$out/$1 does not record how long it trained: give RIVAL_MINUTES"
  RIVAL_MINUTES=$minutes with_flags_of RIVAL stage "$rival" "$(stamp distilled)" \
    laddernmt train "$out/distilled" --arch "$RIVAL" --out "$out/$rival"
  average "$rival"
  greedy=1 evaluate "$rival"
}
