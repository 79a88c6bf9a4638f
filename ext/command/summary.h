/* What --report and --verify print. */
#ifndef GPUMAP_SUMMARY_H
#define GPUMAP_SUMMARY_H

#include "gpumap_driver.h"

/* Tells on stderr of the comparisons, if there were to be any; and of the longest statements. */
void print_summary(const accounts *all, bool reports);

#endif
