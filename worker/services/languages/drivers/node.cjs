// Runs a job's JavaScript, or its transpiled TypeScript, as if it were a file in the working directory.
//
// Node loads this with --require, so it is in force in the code's workers and forks too. Code that parses as
// CommonJS runs as that. Anything else runs as an ES module, which gets CommonJS's names as globals.
'use strict';

const fs = require('node:fs');
const Module = require('node:module');
const path = require('node:path');
const { fileURLToPath, pathToFileURL } = require('node:url');

const COMMONJS_NAMES = ['exports', 'require', 'module', '__filename', '__dirname'];
const EXIT_UNSETTLED_AWAIT = 13; // the same as in Node
const HOME = path.dirname(__dirname); // this file is in the build folder

// Where the code is, and where it seems to be. Workers and forks learn both from the environment.
function locate() {
  const source = process.argv[1];
  let name = path.basename(source);
  while (fs.existsSync(name)) name = `_${name}`;
  return JSON.stringify({ source, seeming: path.resolve(name) });
}

const main = JSON.parse((process.env.SANDQ_NODE_MAIN ??= locate()));
const mainUrl = pathToFileURL(main.seeming).href;
const isTypeScript = main.source.endsWith('.ts');

function transpile(file, ...options) {
  const { execFileSync } = require('node:child_process');
  const usual = ['--loader=ts', `--sourcefile=${file}`, '--target=node18', '--sourcemap=inline'];
  return execFileSync('esbuild', [...usual, '--log-level=warning', ...options], {
    input: fs.readFileSync(file),
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
}

// What else an import may mean, once Node has not found it. `require` has NODE_PATH and its extensions.
function alternatives(specifier, context) {
  if (!/^[./]|^\w+:/.test(specifier)) {
    return [[specifier, { ...context, parentURL: pathToFileURL(`${HOME}/`).href }]];
  }
  const stem = specifier.replace(/\.js$/, '');
  const endings = isTypeScript ? ['.ts', '.js', '/index.ts', '/index.js'] : ['.js', '/index.js'];
  return endings.map((ending) => [stem + ending, context]);
}

// The first attempt that works, else the first one's error. `next` returns a promise in older versions.
function firstFound([attempt, ...others], next, firstError) {
  const goOn = (error) => {
    if (others.length === 0) throw firstError ?? error;
    return firstFound(others, next, firstError ?? error);
  };
  try {
    const found = next(...attempt);
    return found instanceof Promise ? found.catch(goOn) : found;
  } catch (error) {
    return goOn(error);
  }
}

const isRequire = (context) => [...(context.conditions ?? [])].includes('require');

function resolve(specifier, context, next) {
  if (specifier === mainUrl) return { url: mainUrl, shortCircuit: true };
  if (isRequire(context)) return next(specifier, context);
  return firstFound([[specifier, context], ...alternatives(specifier, context)], next);
}

function load(url, context, next) {
  const asModule = (source) => ({ format: 'module', source, shortCircuit: true });
  if (url === mainUrl) return asModule(fs.readFileSync(main.source, 'utf8'));
  if (isRequire(context) || !url.startsWith('file:')) return next(url, context);
  if (isTypeScript && url.endsWith('.ts')) return asModule(transpile(fileURLToPath(url)));
  // Before 20.19, Node takes a .js file for CommonJS unless a package.json says otherwise.
  if (url.endsWith('.js') && !url.includes('/node_modules/')) {
    const code = fs.readFileSync(fileURLToPath(url), 'utf8');
    if (isEsModule(code)) return asModule(code);
  }
  return next(url, context);
}

function hookImports() {
  if (Module.registerHooks) Module.registerHooks({ resolve, load });
  else if (Module.register) Module.register(pathToFileURL(__filename));
  else throw new Error(`import needs Node 18.19, 20.6 or newer, and this is ${process.version}`);
}

function isEsModule(code) {
  // CommonJS would read this one as a call of a function named await.
  if (/^await\s*[([`]/m.test(code)) return true;
  try {
    require('node:vm').compileFunction(code, COMMONJS_NAMES);
    return false;
  } catch (error) {
    return /\b(import|export|await)\b/.test(code) || error.message.includes('has already been declared');
  }
}

function runEsModule(module) {
  Object.assign(globalThis, {
    module,
    exports: module.exports,
    require: Module.createRequire(main.seeming),
    __filename: main.seeming,
    __dirname: module.path,
  });
  const report = () => {
    console.error('The program ended with a top-level await that never settled.');
    process.exitCode ??= EXIT_UNSETTLED_AWAIT;
  };
  hookImports();
  process.once('beforeExit', report);
  import(mainUrl).finally(() => process.off('beforeExit', report));
}

function runCommonJs(module, code) {
  // Hooks cost a thread in older versions, so they are left out where nothing could need them.
  if (/\bimport\s*\(/.test(code) || fs.existsSync(`${HOME}/node_modules`)) hookImports();
  module._compile(code, main.seeming);
  module.loaded = true;
}

function runJob() {
  const module = new Module(main.seeming);
  module.id = '.';
  module.filename = process.argv[1] = main.seeming;
  module.paths = Module._nodeModulePaths(module.path);
  process.mainModule = module;

  const code = fs.readFileSync(main.source, 'utf8');
  if (isEsModule(code)) runEsModule(module);
  else runCommonJs(module, code);
}

const runOtherMain = Module.runMain;
Module.runMain = (entry = process.argv[1]) => {
  if (entry !== main.source && entry !== main.seeming) return runOtherMain(entry);
  // Otherwise process.exit() drops whatever the pipe had no room for.
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  return runJob();
};

if (isTypeScript) {
  Module._extensions['.ts'] = (module, file) => module._compile(transpile(file, '--format=cjs'), file);
}

module.exports = { resolve, load };
