#pragma once
#include "worker/services/languages/catalog/invocation.h"
