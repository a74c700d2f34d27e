stagecoach_layer(text PUBLIC stagecoach_base PRIVATE stagecoach_dependency::pcre2-8 stagecoach_dependency::utf8proc)
find_path(protozero_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(stagecoach_text SYSTEM PRIVATE ${protozero_INCLUDE_DIR} ${Boost_INCLUDE_DIRS})
