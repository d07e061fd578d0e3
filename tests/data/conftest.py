import pytest


@pytest.fixture
def saved(tmp_path):
    def save(table, name="table.csv", encoding="utf-8"):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save
