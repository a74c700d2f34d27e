stagecoach_layer(text PUBLIC stagecoach_base PRIVATE stagecoach_dependency::pcre2-8 stagecoach_dependency::utf8proc)
target_include_directories(stagecoach_text SYSTEM PRIVATE ${Boost_INCLUDE_DIRS})
