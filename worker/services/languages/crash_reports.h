#pragma once
#include "worker/services/languages/catalog/crash_reports.h"
