#pragma once

#include <vector>

namespace ceres {

// Row i has the entries from rows[i] up to rows[i + 1] of `cols` and `values`.
struct CRSMatrix {
  int num_rows = 0, num_cols = 0;
  std::vector<int> cols, rows;
  std::vector<double> values;
};

}  // namespace ceres
