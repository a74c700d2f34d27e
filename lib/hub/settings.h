#pragma once

#include <string>

#include "base/file.h"

namespace stagecoach {

struct HubSettings {
  /// Without a final slash.
  std::string endpoint = "https://huggingface.co";
  /// The folder that holds the `models--OWNER--NAME` folders.
  fs::path cache;
  /// Empty for none.
  std::string token;
  /// Trusted certificates, as a file and as a folder. Empty for the system's.
  fs::path certificate_file;
  fs::path certificate_folder;

  bool offline = false;
  /// Ask the hub for the revision's newest commit, and check each file's hash, even if the cache is complete.
  bool refresh = false;

  /// For the hub's first answer, over all attempts: a node with no route out must fail soon.
  double contact_seconds = 12;
  /// For silence in any later request.
  double stall_seconds = 30;
  /// For another process that holds a file's lock and adds nothing to the file.
  double lock_seconds = 600;
  /// Before the first retry. Each further pause is twice as long.
  double retry_seconds = 0.5;
  /// Between lines of progress.
  double progress_seconds = 2;

  /// From the variables and the token file that `huggingface_hub` reads: see docs/hub.md.
  static HubSettings from_environment();
};

}  // namespace stagecoach
