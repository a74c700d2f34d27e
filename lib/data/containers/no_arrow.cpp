#include "base/error.h"
#include "data/containers/record_reader.h"

namespace stagecoach {

std::unique_ptr<RecordReader> open_arrow(const RecordSource& source) {
  throw InputError(
      "{} needs Arrow, and this Stagecoach was built without it. Use the archive or the wheel, or build with "
      "-DSTAGECOACH_PARQUET=ON (see docs/install.md), or save the data as JSON Lines or CSV.",
      source.path.string());
}

std::unique_ptr<RecordReader> open_parquet(const RecordSource& source) { return open_arrow(source); }

}  // namespace stagecoach
