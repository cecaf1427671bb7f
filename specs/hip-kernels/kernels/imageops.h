#pragma once
const char *imageops_targets(void);
