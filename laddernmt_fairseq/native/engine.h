// Translates token ids with one direction of a model: every pass and the search, on several threads.
#pragma once

#include <memory>
#include <vector>

#include "job.h"
#include "model.h"
#include "pins.h"
#include "search.h"

namespace ladder {

// A sentence's words after each pass, without EOS.
using Drafts = std::vector<Tokens>;

// Sentences that are being translated. The results are whole once the job is done.
struct Translations {
  std::vector<Tokens> sources;
  std::vector<Pins> pins;
  std::vector<Drafts> results;
  std::unique_ptr<Job> job;  // It is last, so that it ends before what it uses.
};

// Threads may share an engine. Each source ends in EOS.
class Engine {
 public:
  // Only refining with a ladder needs the `reverse` direction.
  Engine(const Model& model, const Model* reverse, const Kernels& kernels, int threads);

  // Begins to translate on the other threads, and returns at once. The engine must outlive the result.
  // `pins` has an entry for each source, or is empty. A length head takes no pins and no beam.
  std::unique_ptr<Translations> begin(std::vector<Tokens> sources, const Search& search, int refinements,
                                      bool stop_early, int batch_size, std::vector<Pins> pins) const;

  // Like `begin`, but waits for the results.
  std::vector<Drafts> translate(const std::vector<Tokens>& sources, const Search& search, int refinements,
                                bool stop_early, int batch_size, const std::vector<Pins>& pins = {}) const;

  // Returns the lattices of the first pass or, given a draft for each source, those of its refinement.
  std::vector<Lattice> lattices(const std::vector<Tokens>& sources, const std::vector<Tokens>& drafts,
                                float length_scale) const;

 private:
  template <class Task>
  std::unique_ptr<Job> begin_batches(const std::vector<Tokens>& sources, int batch_size, Task task) const;
  void require_refinable() const;

  const Model& model_;
  const Model* reverse_;
  const Kernels& kernels_;
  int threads_;
};

}  // namespace ladder
