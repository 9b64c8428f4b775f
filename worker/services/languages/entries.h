#pragma once
#include "worker/services/languages/catalog/entries.h"
