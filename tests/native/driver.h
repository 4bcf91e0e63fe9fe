#pragma once

#include <string>
#include <vector>

void check_kernels();
