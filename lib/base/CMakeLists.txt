stagecoach_layer(base
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE OpenMP::OpenMP_CXX Iconv::Iconv ZLIB::ZLIB stagecoach_dependency::zstd stagecoach_dependency::xxhash
          stagecoach_dependency::utf8proc)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS STAGECOACH_VERSION="${PROJECT_VERSION}")
set_source_files_properties(bundle.cpp PROPERTIES COMPILE_DEFINITIONS STAGECOACH_BUNDLED=$<BOOL:${STAGECOACH_BUNDLED}>)
