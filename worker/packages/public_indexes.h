/* What pip and npm use when nothing says otherwise. */
#pragma once

#define PUBLIC_PIP_HOST "index.invalid"
#define PUBLIC_PIP_FILES_HOST "index.invalid" /* where that index's links lead */
#define PUBLIC_PIP_INDEX "https://" PUBLIC_PIP_HOST "/simple/"
#define PUBLIC_NPM_REGISTRY "https://registry.invalid/"
