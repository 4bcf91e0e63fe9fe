// Joins an instruction set's `product` with the floating-point kernels, which all sets share.

#include "rowwise.h"

#include "attention.h"

constexpr Kernels kernels_named(const char* name) {
  return {name,
          product<false, float>,
          product<true, float>,
          product<false, uint8_t>,
          add_float_linear,
          activate,
          normalise<float>,
          normalise<uint8_t>,
          attend,
          transform_length,
          mix_neighbours,
          embed,
          add,
          pack,
          offer_words};
}
