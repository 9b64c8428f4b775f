// Runs npm, and fails if that breaks a package that loaded before. The caller undoes a failed install.
//
// Usage: npm_install.cjs NPM_COMMAND...
//
// npm keeps the bounds that packages declare. But a package may use one that it does not declare, and npm
// removes every package that package.json does not lead to.
'use strict';

const { execFileSync, spawnSync } = require('child_process');
const fs = require('fs');
const path = require('path');

const LOAD_MS = 60000;
const HOME = process.cwd();
const SAVED_HOME = path.join(HOME, '.sandq-install/saved');

// Packages are looked for from where Node starts. They run in the scratch folder, in case they write files.
const PROBE = `
const name = process.argv.pop();
process.chdir(process.env.HOME);
(async () => { try { require(name); } catch { await import(name); } })().then(
    () => process.exit(0),
    error => { require('fs').writeFileSync('error', String(error).split('\\n')[0]); process.exit(1); });
`;

// Returns null if the package loads.
function loadError(home, name) {
    const report = path.join(__dirname, 'error');
    fs.writeFileSync(report, 'Node crashed or hung');
    const env = { ...process.env, HOME: __dirname };
    const options = { cwd: home, env, stdio: 'ignore', timeout: LOAD_MS, killSignal: 'SIGKILL' };
    const { status } = spawnSync(process.execPath, ['-e', PROBE, '--', name], options);
    return status === 0 ? null : fs.readFileSync(report, 'utf8');
}

function readManifest(folder) {
    try {
        return JSON.parse(fs.readFileSync(path.join(folder, 'package.json'), 'utf8')) || {};
    } catch {
        return {};
    }
}

// The packages at the top of node_modules, and their programs as ".bin/NAME".
function listEntries(home) {
    const list = folder => (fs.existsSync(folder) ? fs.readdirSync(folder) : []);
    const modules = path.join(home, 'node_modules');
    return list(modules).flatMap(name => {
        if (name === '.bin' || name.startsWith('@'))
            return list(path.join(modules, name)).map(child => `${name}/${child}`);
        return name.startsWith('.') ? [] : [name];
    });
}

const folderOf = (home, name) => path.join(home, 'node_modules', name);

function restoreRemoved() {
    const present = new Set(listEntries(HOME));
    const removed = listEntries(SAVED_HOME).filter(name => !present.has(name));
    for (const name of removed) {
        fs.mkdirSync(path.dirname(folderOf(HOME, name)), { recursive: true });
        execFileSync('cp', ['-a', folderOf(SAVED_HOME, name), folderOf(HOME, name)]);
    }
    return removed;
}

function main(program, ...words) {
    const { dependencies, devDependencies, optionalDependencies } = readManifest(HOME);
    const requested = Object.keys({ ...dependencies, ...devDependencies, ...optionalDependencies });
    const working = requested.filter(name => loadError(HOME, name) === null);

    const { error, status } = spawnSync(program, words, { stdio: 'inherit' });
    if (error) console.error(error.code === 'ENOENT' ? 'sandq: the tool is missing' : `sandq: ${error.message}`);
    if (status !== 0) return status === null ? 1 : status;

    // The other packages that stayed as they were are loaded through the requested ones.
    const restored = new Set(restoreRemoved());
    const versionOf = (home, name) => readManifest(folderOf(home, name)).version;
    const others = listEntries(SAVED_HOME)
        .filter(name => !name.startsWith('.') && !requested.includes(name))
        .filter(name => restored.has(name) || versionOf(SAVED_HOME, name) !== versionOf(HOME, name));
    const broken = [...working, ...others]
        .map(name => [name, loadError(HOME, name)])
        .filter(([name, fault]) => fault !== null && (working.includes(name) || loadError(SAVED_HOME, name) === null));
    if (broken.length === 0) return 0;
    console.error('sandq: nothing was installed, since it would break packages that loaded before:');
    for (const [name, fault] of broken) console.error(`  ${name}: ${fault}`);
    return 1;
}

process.exitCode = main(...process.argv.slice(2));
