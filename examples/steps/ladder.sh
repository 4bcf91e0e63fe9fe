# shellcheck shell=bash
# LadderNMT: train a teacher, distil both ways, train a parallel student, and export it.
# `stage` skips a finished command, and `with_flags_of` adds the user's flags. Without them, each line runs as it is.

# ladder_recipe TEACHER STUDENT: run the pipeline, given its full-size architectures.
ladder_recipe() {
  local teacher=${TEACHER:-$(sized "$1")} student=${STUDENT:-$(sized "$2")} control='' best_lenpen=''
  require_archs "$teacher" "$student"
  require_flags TEACHER STUDENT
  [[ ${CONTROL:=0} = [01] ]] || die "CONTROL must be 0 or 1, not $CONTROL"
  case $student in
    *lanmt*) paper_bleu=(--lowercase) ;; # Table 1.
    *) paper_bleu=(--tokenize moses) ;;  # Table 2.
  esac

  get_data

  with_flags_of TEACHER stage teacher "$(stamp data)" \
    laddernmt train "$out/data" --arch "$teacher" --out "$out/teacher"
  average teacher
  [ -z "${LENPENS-}" ] || choose_lenpen teacher
  lenpen=$best_lenpen evaluate teacher

  stage distilled "$(stamp teacher/checkpoint_average.pt)" \
    laddernmt distill "$out/data" --teacher "$out/teacher/checkpoint_average.pt" --out "$out/distilled" \
    ${beam:+--beam "$beam"} ${best_lenpen:+--lenpen "$best_lenpen"}

  if [ "$CONTROL" = 1 ]; then
    control=$student.raw
    with_flags_of STUDENT stage "$control" "$(stamp data)" \
      laddernmt train "$out/data" --arch "$student" --out "$out/$control"
    average "$control"
    evaluate "$control"
  fi

  # A student is named after its architecture, so that several can share a teacher.
  with_flags_of STUDENT stage "$student" "$(stamp distilled)" \
    laddernmt train "$out/distilled" --arch "$student" --out "$out/$student"
  average "$student"
  evaluate "$student" ${control:+"$control"}

  if exports "$student" && [[ ${STUDENT_FLAGS-} != *--layer-prediction* ]]; then
    export_model "$student" "$student/checkpoint_average.pt"
    evaluate_export "$student.int8"
  fi
  finish
}
