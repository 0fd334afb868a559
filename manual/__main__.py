from manual import FOLDER, PARTS, fresh

for name in PARTS:
    (FOLDER / name).write_text(fresh(name), encoding="utf-8")
