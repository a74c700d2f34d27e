// Every task, by the function in its own file that makes it. Unless an option asks for one, the first that accepts a
// run's data is used.
STAGECOACH_TASK(make_classify_task)
STAGECOACH_TASK(make_embed_task)
STAGECOACH_TASK(make_preference_task)
STAGECOACH_TASK(make_example_task)
STAGECOACH_TASK(make_text_task)
STAGECOACH_TASK(make_distill_task)
STAGECOACH_TASK(make_grpo_task)
