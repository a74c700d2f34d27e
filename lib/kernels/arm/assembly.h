#pragma once

/// Goes before an instruction that not every Arm CPU has. Only the assembler is told, so the compiler's own code never
/// has one. It lasts for the rest of the file, so it also names what a build with -mcpu=native may use there.
#define STAGECOACH_ARM_EXTENSIONS ".arch armv8.6-a+fp16+sve2+crypto+sha3\n\t"
