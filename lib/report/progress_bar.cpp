#include "report/progress_bar.h"

#include <unistd.h>

namespace stagecoach {

void ProgressBar::reach(size_t done) {
  constexpr size_t kWidth = 20;
  constexpr double kSecondsBetweenLines = 10;
  const bool terminal = isatty(STDERR_FILENO) != 0;
  done = std::min(done, total_);
  if (!terminal && done < total_ && since_line_ && since_line_->seconds() < kSecondsBetweenLines) return;
  const double speed = ratio(done - first_, since_start_.seconds());
  console_.note(fmt::format("{}[{:.<{}}] {} of {}: {}, {:.1f} a second, {}",
                            terminal && since_line_ ? "\x1b[A\x1b[K" : "", std::string(kWidth * done / total_, '#'),
                            kWidth, format_count(done), format_count(total_), what_, speed,
                            done < total_ ? format_duration(ratio(total_ - done, speed)) + " left"
                                          : "in " + format_duration(since_start_.seconds())));
  since_line_.emplace();
}

}  // namespace stagecoach
