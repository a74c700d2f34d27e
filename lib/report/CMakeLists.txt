stagecoach_layer(report PUBLIC stagecoach_snapshot)

# Both are headers alone, which no installed header includes.
target_include_directories(stagecoach_report SYSTEM PRIVATE ${protozero_INCLUDE_DIR} ${Boost_INCLUDE_DIRS})
