// Translates token ids with one direction of a model: every pass and the search, on several threads.
#pragma once

#include <vector>

#include "model.h"
#include "pins.h"
#include "search.h"

namespace ladder {

// A sentence's words after each pass, without EOS.
using Drafts = std::vector<Tokens>;

// Threads may share an engine. Each source ends in EOS.
class Engine {
 public:
  // Only refining with a ladder needs the `reverse` direction.
  Engine(const Model& model, const Model* reverse, const Kernels& kernels, int threads);

  // `pins` has those of each source, or is empty.
  std::vector<Drafts> translate(const std::vector<Tokens>& sources, const Search& search, int refinements,
                                bool stop_early, int batch_size, const std::vector<Pins>& pins = {}) const;

  // Returns what the search would see in the first pass or, given a draft for each source, in the refinement of it.
  std::vector<Lattice> lattices(const std::vector<Tokens>& sources, const std::vector<Tokens>& drafts) const;

 private:
  template <class Task>
  void for_each_batch(const std::vector<Tokens>& sources, int batch_size, const Task& task) const;
  void require_refinable() const;

  const Model& model_;
  const Model* reverse_;
  const Kernels& kernels_;
  int threads_;
};

}  // namespace ladder
