stagecoach_layer(formats PUBLIC stagecoach_model stagecoach_hub stagecoach_text)
# Only a program that calls ModelSource::find then takes in the hub's code, and loads libcurl.
set_source_files_properties(find_model.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
