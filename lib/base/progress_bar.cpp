#include "base/progress_bar.h"

#include <unistd.h>

namespace stagecoach {

void ProgressBar::reach(size_t done) {
  constexpr size_t kWidth = 20;
  constexpr double kSecondsBetweenLines = 10;
  const bool terminal = is_terminal(STDERR_FILENO);
  done = std::min(done, total_);
  if (!since_line_ && quiet_seconds_ > 0 && (since_start_.seconds() < quiet_seconds_ || done == total_)) return;
  if (!terminal && done < total_ && since_line_ && since_line_->seconds() < kSecondsBetweenLines) return;
  const double speed = ratio(done - first_, since_start_.seconds());
  const std::string line =
      fmt::format("[{:.<{}}] {} of {}: {}, {:.{}f} a second, {}", std::string(kWidth * done / total_, '#'), kWidth,
                  format_count(done), format_count(total_), what_, speed, speed < 1 ? 2 : 1,
                  done < total_ ? format_duration(ratio(total_ - done, speed)) + " left"
                                : "in " + format_duration(since_start_.seconds()));
  terminal&& since_line_ ? console_.redraw(line) : console_.note(line);
  since_line_.emplace();
}

}  // namespace stagecoach
