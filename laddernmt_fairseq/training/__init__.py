"""The launcher behind `laddernmt train`. The training itself is `fairseq-train`."""
